#!/usr/bin/env bash
# Checks Oarlock's CUDA back end on this machine's GPU.
#
#   ./check.sh            compare CUDA's results with the CPU's
#   ./check.sh sanitize   the same for the small programs, under each tool of compute-sanitizer
#   ./check.sh large      compare the first steps of the large training programs
#   ./check.sh time       time those beside PyTorch, in f32 and in TF32
#
# After PART_SECONDS (480) it starts no further check, and exits with 3. Run it again to go on:
# what this build has passed is skipped. Delete passed.txt to start anew.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
oarlock=("${OARLOCK:-bin/oarlock}")
passed=0 failed=0 left=0
build=$(cat "${oarlock[0]}" "$(dirname "${oarlock[0]}")"/*.so 2>/dev/null | cksum)
touch passed.txt

# PyTorch's wheels bring the runtime, NVRTC, cuBLASLt and cuDNN with them.
wheels=$(python3 -c 'import nvidia; print(nvidia.__path__[0])' 2>/dev/null) &&
  for folder in "$wheels"/*/lib; do export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder; done

compare() {
  local output check="${oarlock[*]} compare-devices $*" start=$SECONDS
  if grep -qxF -- "$build $check" passed.txt; then
    passed=$((passed + 1))
  elif ((SECONDS >= ${PART_SECONDS:-480})); then
    left=$((left + 1))
  elif output=$("${oarlock[@]}" compare-devices "$@" 2>&1); then
    passed=$((passed + 1))
    echo "$build $check" >>passed.txt
    echo "ok $((passed + failed)): $1 ($((SECONDS - start)) s)"
  else
    failed=$((failed + 1))
    printf 'FAILED: %s\n%s\n' "$check" "$(tail -n 20 <<<"$output")"
  fi
}

compare_models() {
  for folder in "$@"; do
    [[ ! -d $folder ]] || compare "$folder" --input "$folder/inputs.npz" --tolerance 1e-3
  done
}

compare_small() {
  for program in programs/*.oir; do compare "$program"; done
  compare_models models/*tiny-train
}

case ${1:-} in
  "")
    compare_small
    compare_models models/*
    for folder in ops/*; do compare "$folder" --input "$folder/inputs.npz" -p none --steps 1; done
    for seed in 0 50 100 150 200 250; do compare generated --programs 50 --seed "$seed"; done
    ;;
  sanitize)
    binary=${oarlock[0]}
    for tool in memcheck racecheck synccheck; do
      oarlock=(compute-sanitizer --tool "$tool" --error-exitcode 9 "$binary")
      compare_small
    done
    ;;
  large)
    for folder in large/*; do
      compare "$folder/model.pdmodel" --startup "$folder/startup.pdmodel" --quick --tolerance 1e-2
    done
    ;;
  time) exec python3 beside_pytorch.py "${oarlock[0]}" large/* ;;
  *) sed -n '2,10s/^# \?//p' check.sh && exit 2 ;;
esac
echo "$passed passed, $failed failed"
((left == 0)) || echo "$left are left: run this again"
exit $((failed > 0 ? 1 : left > 0 ? 3 : 0))
