scratch_dir: /srv/scratch
keep_days: 7
schedule: daily
