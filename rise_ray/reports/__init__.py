"""Pictures, videos, the HTML report and exports."""
