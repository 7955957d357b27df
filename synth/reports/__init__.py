"""HTML reports, label overlays, contact sheets and drift detection."""
