from opscope._command import main

main()
