"""Each monitor's health, from the published file alone: for the terminal, Prometheus and Prefect."""
