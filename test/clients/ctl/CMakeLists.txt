cardroom_test(ctl_test cardroom_ctl)
