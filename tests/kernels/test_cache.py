"""The disk cache is used, and never serves code that has since been edited."""

PLAY = """
    import mine
    from ee_bench import compare
    from ee_bench.comparison.runners.fused import LOOPS

    regret = compare("Bandit-v0", [mine.Mine], means=[0, 0.25, 1], horizon=8, runs=1).regret["Mine"][0]
    (loop,) = LOOPS[1]._dispatchers.values()
    print(regret, "cached" if loop.stats.cache_hits else "compiled")
"""
POLICY = """
import helper
from ee_agents import Averaging

SIGN = 1

class Mine(Averaging):
    def untried(self, arm, lane):
        return False

    def score(self, arm, lane, t, noise):
        return SIGN * helper.closeness(arm)
"""
HELPER = """
import os
from ee_gym.kernels.jit import kernel

TARGET = int(os.environ.get("TARGET", 2))

@kernel
def closeness(arm):
    return -abs(float(arm) - TARGET)
"""


def test_a_users_kernel_is_fused_cached_and_follows_every_edit(python, tmp_path):
    def play(policy=POLICY, helper=HELPER, **env):
        for name, text in (("mine.py", policy), ("helper.py", helper)):
            if not (tmp_path / name).exists() or (tmp_path / name).read_text() != text:
                (tmp_path / name).write_text(text)
        return python(PLAY, NUMBA_CACHE_DIR=str(tmp_path / "cache"), PYTHONDONTWRITEBYTECODE="1", **env)

    assert play() == "0.0 compiled"
    assert play() == "0.0 cached"
    assert play(TARGET="1") == "6.0 compiled"  # a constant changed, and no file did
    assert play(helper=HELPER.replace("-abs", "+abs")) == "8.0 compiled"
    assert play(policy=POLICY.replace("SIGN *", "-SIGN *")) == "8.0 compiled"


STEP = """
    import gymnasium as gym
    from ee_gym.bandits.env import _step

    env = gym.make("ee_gym:Bandit-v0", means=[1.0])
    env.reset()
    reward = env.step(0)[1]
    (compiled,) = _step._dispatchers.values()
    print(reward, "cached" if compiled.stats.cache_hits else "compiled")
"""


def test_a_damaged_entry_is_a_miss_and_is_mended(python, tmp_path):
    def step():
        return python(STEP, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert step() == "1.0 compiled"
    for ending in ("nbi", "nbc"):
        for path in (tmp_path / "cache").rglob(f"*.{ending}"):
            path.write_bytes(b"" if ending == "nbi" else path.read_bytes()[:100])
        assert step() == "1.0 compiled"
    assert step() == "1.0 cached"


def test_a_failed_write_is_a_miss(python, tmp_path):
    full_disk = """
    from numba.core import caching

    def fail(*_):
        raise OSError(28, "No space left on device")

    caching.IndexDataCacheFile._save_data = fail
    """
    assert python(full_disk + STEP, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "1.0 compiled"


def test_the_digest_covers_the_processor_and_the_bounds_check(python):
    code = (
        "from ee_gym.compiler.cache import cached_dispatcher; print(cached_dispatcher(lambda: 0, {}, ()).__qualname__)"
    )
    settings = [{}, {}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}]
    digests = [python(code, **env) for env in settings]
    digests.append(python(f"from llvmlite import binding; binding.get_host_cpu_name = lambda: 'generic'; {code}"))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4


def test_it_runs_where_no_folder_is_writable(python):
    code = """
        import gymnasium as gym
        from numba.core import caching

        def refuse(self):
            raise PermissionError

        caching._CacheLocator.ensure_cache_path = refuse
        env = gym.make("ee_gym:Bandit-v0", means=[1.0])
        env.reset()
        print(env.step(0)[1])
    """
    assert python(code) == "1.0"


def test_an_interrupt_inside_llvms_callback_is_not_lost(python, tmp_path):
    code = """
        import signal
        import gymnasium as gym
        from numba.core.codegen import CPUCodeLibrary

        env = gym.make("ee_gym:Bandit-v0")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        CPUCodeLibrary._object_compiled_hook = classmethod(lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            env.reset()
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "stopped"
