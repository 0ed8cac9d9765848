from jaxmt.cli import main

main()
