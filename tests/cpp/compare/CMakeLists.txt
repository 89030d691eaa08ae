culpa_test(compare culpa_compare hwy::hwy rapidcheck)
