#!/usr/bin/env bash
# One sweep, split among the tasks of a Slurm array. The arguments are kernelmark's:
#
#   job=$(sbatch --parsable --array=1-8 examples/sweep.sbatch run matmul --shapes shapes.csv)
#   sbatch --dependency="afterany:$job" --wrap "kernelmark report parts-$job/*.json* -o report.html"
#
# A neighbour on the node would be measured too, hence --exclusive. For GPUs, add --gpus=1.
#SBATCH --job-name=kernelmark
#SBATCH --array=1-3
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
set -euo pipefail

# With --resume, a task that is preempted and requeued keeps what it has measured.
exec kernelmark "${@:-run}" --shard slurm --resume \
    --json "parts-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID.json"
