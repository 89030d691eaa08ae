culpa_test(torch culpa_torch)
