culpa_test(finding culpa_finding)
