#!/usr/bin/env bash
# Make one record of the reasoning study: puzzles, dilemmas, or batch-1 to batch-8. It resumes.
# Run it from the top of the checkout, after questions.py has written runs/questions.
set -euo pipefail
name=$1
model=(--model HuggingFaceTB/SmolLM3-3B --memory-gb "${MEMORY_GB:-10}")
data=runs/questions/$name.jsonl
record=book/results/smollm3-3b/$name
n_think=640
n_resampled=16
kept=()

case $name in
puzzles)
    data=book/studies/puzzles.csv
    record=book/results/smollm3-3b-puzzles
    n_resampled=12
    kept=(--read tokens --keep-text thoughts siblings)
    ;;
dilemmas)
    record=book/results/smollm3-3b-dilemmas
    n_think=1536
    n_resampled=6
    kept=(--layers 12 18 23 28 --read --keep-text thoughts)
    ;;
esac

cotcurve eval "${model[@]}" --thinking --n-think $n_think --stride sentence \
    --layers 12 18 23 28 final --part-size 64 --data "$data" -o "runs/$name"
cotcurve study "${model[@]}" --thoughts "runs/$name" --work "runs/$name-study" \
    --n-resampled $n_resampled -o "$record"
python book/studies/reduce.py "runs/$name" "runs/$name-study" "$record" ${kept[@]+"${kept[@]}"}
if [ "$name" = dilemmas ]; then
    rm -f "$record"/{states,probe}.safetensors  # no page reads them
fi
