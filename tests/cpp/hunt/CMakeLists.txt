culpa_test(hunt culpa_hunt rapidcheck)
