"""What a reviewer reads and checks: results, reports, bundles and audits."""
