culpa_test(reduce culpa_reduce)
