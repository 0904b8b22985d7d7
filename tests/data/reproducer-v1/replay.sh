#!/bin/sh
# Exits with 1 while the fault remains. OARLOCK names another build.
cd -- "$(dirname -- "$0")" || exit 2
if [ -n "$OARLOCK" ]; then set -- "$OARLOCK"; else set -- faulty-oarlock; fi
exec "$@" bisect model.oir -p 'mistune{op=layer_norm}' --input inputs.npz
