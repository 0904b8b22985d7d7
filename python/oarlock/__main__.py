"""The oarlock command: the C++ one, with --plugin, --scheduler and ONNX Runtime."""

import signal
import sys
from collections.abc import Callable

from oarlock import _core, _model, _onnx, _passes, _plugins, _regress
from oarlock._records import Definition


def main() -> None:
    # As for the plain binary, these end the process at once.
    for number in signal.SIGINT, signal.SIGPIPE:
        signal.signal(number, signal.SIG_DFL)
    passes: list[_passes.Guest] = []

    def load_plugins(files: list[str]) -> list[Definition]:
        for file in dict.fromkeys(files):
            passes.extend(_plugins.load_plugin(file).values())
        return _model.definitions(passes)

    def measure(address: str, tasks: list[str], done: Callable[[int, str], None]) -> None:
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # A lost connection is Dask's to handle.
        _regress.measure_on_dask(address, tasks, passes, done)

    # What a plugin prints must not get into the program or the JSON on standard output.
    sys.stdout = sys.stderr
    sys.exit(_core.main(["oarlock", *sys.argv[1:]], load_plugins, measure, _onnx.run))


if __name__ == "__main__":
    main()
