#!/usr/bin/env bash
# Build fastobs from the packages that are installed, test it on the GPU and print the GPU's speed.
# It needs no network and changes no environment. docs/gpu.md says what goes into WHEELS.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export CMAKE_BUILD_PARALLEL_LEVEL=$(getconf _NPROCESSORS_ONLN) PYTHONUNBUFFERED=1
"$python" -m pip install --quiet --no-index --no-deps --no-build-isolation \
  --config-settings "build-dir=$work/cmake" --target "$work/site" . "${WHEELS:-build/wheels}"/*.whl
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH}

# Time on a GPU is scarce, so a warning fails no test, and a failed test holds back no figure.
status=0
FASTOBS_REAL_GPU=1 "$python" -m pytest -q --tb=short -W default tests/gpu || status=$?
"$python" bench/run.py gpu || status=$?
exit $status
