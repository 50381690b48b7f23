"""What people's reviews make of the Oracle's questions. The pipeline and the review app both read it from here."""
