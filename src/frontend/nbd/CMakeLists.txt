covol_library(nbd PUBLIC covol_block covol_net)
