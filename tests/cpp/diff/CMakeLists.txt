culpa_test(diff culpa_diff)
