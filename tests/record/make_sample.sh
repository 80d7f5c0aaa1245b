#!/usr/bin/env bash
# make_sample.sh TAPDBG NAME: writes samples/NAME, a recording and the records that its live run printed.
# Every later version must replay each released sample, so add a new one for a new format, and never replace one.
set -euo pipefail
tapdbg=$(realpath "$1")
sample=$(dirname "$(realpath "$0")")/samples/$2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch" # With no config here the data is the embedded Iris table, so the recording names no path.

cat >halve.py <<'PYTHON'
def halve(a): return a / 2
def halve_grad(a, upstream): return upstream / 2
PYTHON
"$tapdbg" train --quiet --record run --out records.jsonl --function halve=halve.py:halve --epochs 2 --set 'model=[
  {"type": "dense", "units": 5, "activation": "gelu"}, {"type": "batch_normalization"},
  {"type": "dropout", "rate": 0.25}, {"type": "dense", "units": 2, "activation": "tanh"},
  {"type": "lambda", "expr": "halve(input)"}, {"type": "dense", "units": 3, "activation": "softmax"}]' \
  --set 'watch=["loss", "layer5[:2]", "layer1.kernel.grad[0]", "layer2.moving_mean", "val_loss"]'
rm -rf "$sample"
mkdir -p "$sample"
mv run records.jsonl "$sample"
