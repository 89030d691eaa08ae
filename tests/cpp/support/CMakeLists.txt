culpa_test(support culpa_support)
