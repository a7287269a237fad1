"""The source of the dashboards.

`grafana` writes Grafana's JSON and `queries` writes PromQL. Each other file is one dashboard.
"""
