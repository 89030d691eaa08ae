culpa_test(files culpa_files)
