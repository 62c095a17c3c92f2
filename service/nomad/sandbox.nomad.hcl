# One sandbox. dayflyd registers a copy of this job for each, with that sandbox's size, so whatever
# is added here holds for all of them. It can also be dispatched by hand:
#
#   nomad job dispatch -meta template=base dayfly-sandbox

variable "dayfly" {
  description = "The command's path, unless it is on the PATH of every Nomad client."
  default     = "dayfly"
}

variable "overhead_mib" {
  description = "Declared beyond the guest's memory: the VMM, its helpers, and layers in memory."
  default     = 64
}

variable "mhz_per_vcpu" {
  description = "The share of the processors that is declared for each vCPU."
  default     = 500
}

variable "memory_mib" {
  description = "The guest's memory, for a dispatch by hand."
  default     = 512
}

job "dayfly-sandbox" {
  type = "batch"

  parameterized {
    meta_optional = ["template", "ttl"]
  }

  meta {
    template     = "base"
    ttl          = "1h"
    overhead_mib = var.overhead_mib
    mhz_per_vcpu = var.mhz_per_vcpu

    # The task raises its limit to this, since a guest's memory can count twice during a fork.
    dayfly_memory_max_mib = floor(var.memory_mib * 65 / 32) + var.overhead_mib
  }

  constraint {
    attribute = "${meta.dayfly}"
    value     = "true"
  }

  group "sandbox" {
    # Never restart the task: the new sandbox would not be the one that the user has.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    # Nomad stops an allocation that it has called lost, even if its node returns.
    disconnect {
      lost_after = "87600h"
      replace    = false
    }

    ephemeral_disk {
      size = 10
    }

    task "sandbox" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"

      config {
        command = var.dayfly
        args = [
          "create", "--foreground",
          "--template", "${NOMAD_META_template}",
          "--ttl", "${NOMAD_META_ttl}",
        ]
      }

      resources {
        cpu    = var.mhz_per_vcpu
        memory = var.memory_mib + var.overhead_mib
      }

      logs {
        max_files     = 1
        max_file_size = 1
      }
    }
  }
}
