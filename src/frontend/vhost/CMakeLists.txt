covol_library(vhost PUBLIC covol_block covol_net)
