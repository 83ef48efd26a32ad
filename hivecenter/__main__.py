from hivecenter.cli import main

main()
