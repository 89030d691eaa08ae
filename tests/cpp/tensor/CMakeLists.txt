culpa_test(tensor culpa_tensor)
