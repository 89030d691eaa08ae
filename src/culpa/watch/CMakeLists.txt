culpa_layer(watch PUBLIC culpa_report culpa_reproducer)
