culpa_test(watch culpa_watch)
