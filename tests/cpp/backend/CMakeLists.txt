culpa_test(backend culpa_backend rapidcheck)
