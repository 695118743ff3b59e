version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The services are called Scheduler and Cluster.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
