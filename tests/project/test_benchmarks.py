import subprocess
import sys

from benchmarks.speed.turns import ROOT, ask


def test_a_contender_s_peak_memory_is_its_own_and_not_its_parent_s():
    held, in_parent = 64 << 20, 256 << 20
    _ballast = b"x" * in_parent
    code = f"from benchmarks.speed import worker; len(b'x' * {held}); worker.answer()"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert held < ask(process)["peak"] < in_parent
