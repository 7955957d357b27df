"""One module per third-party label format. Each has a `read_labels` that parses the files it recognises."""
