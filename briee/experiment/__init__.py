"""Run folders, tracking, command lines and reports. It needs no torch, and knows no client."""
