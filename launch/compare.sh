#!/usr/bin/env bash
# Runs every agent on four locks, DeepSea and DoorKey, and draws the results. Repeat the command to resume.
#   launch/compare.sh quick sweeps/compare
#   BRIEE_AGENTS=briee,homer BRIEE_TASKS=lock,deep_sea launch/compare.sh full sweeps/compare 'seed=range(20)'
set -euo pipefail

if (($# < 2)) || [[ $1 != quick && $1 != full ]]; then
  echo "usage: launch/compare.sh quick|full FOLDER [key=value,value ...]" >&2
  exit 2
fi
form=$1 folder=$2
shift 2
overrides=("$@")
[[ " $* " == *" seed="* ]] || overrides+=('seed=range(1000,1003)') # no agent was tuned on these
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"

# The keys of a task, with a horizon in $2.
keys_of() {
  case $1 in
    lock) echo env=combolock ;;
    simplex | dense | exogenous) echo "env=combolock_$1" ;;
    deep_sea) echo env=gym env.id=shimmy:bsuite/deep_sea-v0 "env.kwargs.size=$2" \
      'env.kwargs.mapping_seed=${seed}' stop.target_return=0.9801 ;;
    door_key) echo env=gym env.id=minigrid:MiniGrid-DoorKey-5x5-v0 env.reset_seed=0 \
      'env.wrappers=[minigrid.wrappers.FullyObsWrapper]' stop.target_return=0.1 ;;
  esac
}
tasks=${BRIEE_TASKS:-lock,simplex,dense,exogenous,deep_sea,door_key}
for task in ${tasks//,/ }; do
  if [[ -z $(keys_of "$task" 1) ]]; then
    echo "error: BRIEE_TASKS names $task; choose from lock, simplex, dense, exogenous, deep_sea, door_key" >&2
    exit 2
  fi
done
named=${BRIEE_AGENTS:-}
for agent in ${named//,/ }; do
  if [[ ! -f $root/briee/conf/briee/agent/$agent.yaml ]]; then
    echo "error: BRIEE_AGENTS names $agent, which is not a built-in agent" >&2
    exit 2
  fi
done
if [[ $tasks =~ deep_sea|door_key ]] && ! "$python" -c 'import bsuite, minigrid, shimmy' &>/dev/null; then
  "$python" -m pip install --quiet --editable "${root}[bsuite,minigrid]" >&2
fi

status=0
# sweep TASK HORIZONS BUDGET AGENTS [key=value ...]
sweep() {
  local task=$1 horizons=$2 budget=$3 agent agents='' keys
  for agent in ${4//,/ }; do
    [[ ,${BRIEE_AGENTS:-$agent}, != *,$agent,* ]] || agents+=,$agent
  done
  [[ -n $agents && ,$tasks, == *,$task,* ]] || return 0
  read -ra keys <<<"$(keys_of "$task" "$horizons")"
  # Through the environment, so that Hydra reads no character of the folder's name as syntax.
  BRIEE_SWEEP_DIR=$folder "$python" -m briee.train --multirun "hydra/launcher=${BRIEE_LAUNCHER:-joblib}" \
    'hydra.sweep.dir=${oc.env:BRIEE_SWEEP_DIR}' "${keys[@]}" "env.horizon=$horizons" "agent=${agents#,}" \
    "stop.episodes=$budget" "${@:5}" "${overrides[@]}" || status=$?
  ((status < 128)) || exit "$status" # interrupted
}

# gym_sweep TASK HORIZON BUDGET STATES, with the baselines' bound on a level's states. The oracle can't see them.
gym_sweep() {
  sweep "$1" "$2" "$3" briee,lsvi_rff,ppo,ppo_rnd
  sweep "$1" "$2" "$3" homer,flambe,rep_ucb "agent.latent_states=$4"
  sweep "$1" "$2" "$3" moffle "agent.latent_states=$4" agent.level_episodes=400 # so that a pass fits the budget
}

decoding=briee,homer,moffle,flambe,rep_ucb,lsvi_oracle
if [[ $form == quick ]]; then
  # The agents that learn from every step of an episode get budgets that their run time allows.
  sweep lock 6,12,25 120000 $decoding
  sweep lock 50,100 200000 briee
  sweep lock 6,12,25 20000 ppo_rnd
  sweep lock 6,12,25 10000 lsvi_rff,ppo
  sweep simplex 30 130000 $decoding
  sweep simplex 30 30000 ppo_rnd
  sweep dense 30 130000 $decoding
  sweep dense 30 30000 ppo
  sweep exogenous 10 50000 $decoding,ppo_rnd
  sweep exogenous 10 10000 lsvi_rff,ppo
  gym_sweep deep_sea 20 8000 20
  gym_sweep door_key 15 6000 64
else
  for experiment in lock:6,12,25,50,100 simplex:30 dense:30 exogenous:10; do
    sweep "${experiment%:*}" "${experiment#*:}" 1000000 $decoding,ppo,ppo_rnd
    sweep "${experiment%:*}" "${experiment#*:}" 100000 lsvi_rff
    sweep "${experiment%:*}" "${experiment#*:}" 4000000 briee_paper
  done
  gym_sweep deep_sea 20 100000 20
  gym_sweep door_key 15 100000 64
fi

"$python" -m briee.report -- "$folder"
exit "$status"
