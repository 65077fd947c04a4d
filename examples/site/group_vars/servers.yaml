schedule: "03:30"
