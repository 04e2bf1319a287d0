from raindrop_playground.cli import main

main()
