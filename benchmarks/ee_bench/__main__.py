from ee_bench.cli import main

main()
