#!/usr/bin/env bash
# Runs the CUDA tests and the GPU benchmark, and prints a short table. Its CPU rows get two threads.
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"
"$python" -c '
import sys, torch
print(torch.cuda.get_device_name()) if torch.cuda.is_available() else sys.exit("error: torch sees no CUDA GPU")'
"$python" -m pytest --quiet -m cuda
OMP_NUM_THREADS=2 "$python" -m launch.benchmark_briee gpu
