add_subdirectory(support) add_subdirectory(integration) add_subdirectory(model)

    covol_test(base unit / base unit covol_base) covol_test(runtime unit /
                                                            runtime unit covol_sim_loop)
        covol_test(config unit / config unit covol_config) target_compile_definitions(
            config_tests PRIVATE COVOL_SOURCE_DIR = "${PROJECT_SOURCE_DIR}")
            covol_test(lun unit / lun unit covol_sim_target)
                covol_test(target contract contract covol_iscsi covol_sim_target)
                    covol_test(survey unit / survey unit covol_tools covol_sim_loop)
                        covol_test(validate unit / validate unit covol_tools covol_sim_target)
                            covol_test(security unit / security unit covol_security)
                                covol_test(cluster unit / cluster unit covol_cluster covol_sim_loop)
                                    covol_test(rpc unit / rpc unit covol_rpc covol_rpc_client)
                                        covol_test(cli unit / cli unit covol_cli)
                                            covol_test(cluster_sim sim sim covol_sim_cluster)
                                                covol_test(faults faults sim covol_sim_cluster)
                                                    covol_test(catalog unit /
                                                               catalog unit covol_sim_cluster)
                                                        covol_test(client unit /
                                                                   client unit covol_client)

#These run under TSan too, with scripts / test-- long.
                                                            set_property(TEST unit.runtime contract
                                                                             .target APPEND PROPERTY
                                                                                 LABELS threads)
