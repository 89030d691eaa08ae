culpa_test(numerics culpa_numerics)
