"""These need no `rl` extra."""


def test_nothing_else_imports_torch(python):
    printed = python("""
        import sys
        import ee_bench, ee_bench.cli
        from ee_bench.cli.listing import list_all
        list_all()
        ee_bench.compare("Bandit-v0", ["thompson"], runs=2, horizon=5)
        print(sorted({"torch", "stable_baselines3"} & set(sys.modules)))
    """)
    assert "  ppo\n" in printed and printed.endswith("[]")


def test_asking_for_rl_says_how_to_install_it(python):
    printed = python("""
        import sys
        sys.modules["stable_baselines3"] = sys.modules["torch"] = None
        from ee_bench.cli import main
        sys.stderr = sys.stdout
        for words in ("compare --agent ppo", "compare --agent dqn:checkpoint=x", "train a2c"):
            sys.argv[1:] = words.split()
            try:
                main()
            except SystemExit as end:
                print(end.code)
    """)
    assert printed.count("pip install '.[rl]'\n2") == 3
