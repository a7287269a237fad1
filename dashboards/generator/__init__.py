"""The source of the dashboards and rules. Each file imports only from the lines above its own.

promql, grafana, rule_file, terms   how to write a query, a panel or a rule, and what figures mean
selection                           what the dashboards' variables select
slowness, workloads, proxy          rows of the overview
overview, observed_reported, fleet  the dashboards
recordings, alerts                  the rules
"""
