# dayflyd on every node that has `meta { dayfly = "true" }`. Its secrets are in no job: the items of
# a Nomad variable become its environment.
#
#   nomad var put nomad/jobs/dayfly-service @secrets.json

variable "dayfly" {
  description = "The command's path, unless it is on the PATH of every Nomad client."
  default     = "dayfly"
}

variable "nomad" {
  description = "The URL of each node's own Nomad client."
  default     = "http://127.0.0.1:4646"
}

variable "store" {
  description = "The folder that forks and templates go through, as s3://BUCKET/FOLDER."
  type        = string
}

variable "prepare" {
  description = "Templates to pull at the start, or else to build; or none."
  default     = "base"
}

variable "flags" {
  description = "More flags for dayflyd."
  type        = list(string)
  default     = []
}

variable "memory_mib" {
  description = "For the service. Building or baking a template needs that one's memory twice over."
  default     = 2048
}

job "dayfly-service" {
  type = "system"

  constraint {
    attribute = "${meta.dayfly}"
    value     = "true"
  }

  group "service" {
    restart {
      mode = "delay"
    }

    task "dayflyd" {
      driver      = "raw_exec"
      kill_signal = "SIGTERM"

      config {
        command = var.dayfly
        args = concat(
          ["serve", "--nomad", var.nomad, "--store", var.store, "--prepare", var.prepare],
          var.flags,
        )
      }

      template {
        destination = "secrets/environment"
        perms       = "0600"
        env         = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/dayfly-service" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      resources {
        cpu    = 500
        memory = var.memory_mib
      }
    }
  }
}
