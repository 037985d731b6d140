"""Loading what is installed. It imports neither resolve nor install."""
