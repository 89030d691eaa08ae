culpa_test(script culpa_script)
