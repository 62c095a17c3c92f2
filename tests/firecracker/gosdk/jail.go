package main

import (
	"bufio"
	"context"
	"os"
	"path/filepath"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
)

// A jail holds one machine, which the SDK starts through the jailer.
type jail struct {
	*sdk.Machine
	console
	// The VMM's ends of the console.
	stdin, stdout *os.File
}

func newJail(ctx context.Context, id string, config sdk.Config, options ...sdk.Opt) jail {
	stdin, keyboard, err := os.Pipe()
	check("making a pipe", err)
	screen, stdout, err := os.Pipe()
	check("making a pipe", err)

	config.VMID = id
	config.SocketPath = "api"
	config.KernelImagePath = inFolder("vmlinux")
	config.LogFifo = inFolder(id + ".log")
	config.LogLevel = "Warning"
	config.FifoLogWriter = os.Stderr
	config.Seccomp.Enabled = true
	config.JailerCfg = &sdk.JailerConfig{
		ID:             id,
		UID:            owner,
		GID:            owner,
		NumaNode:       sdk.Int(0),
		JailerBinary:   inFolder("jailer"),
		ExecFile:       inFolder("firecracker"),
		ChrootBaseDir:  inFolder("jails"),
		ChrootStrategy: sdk.NewNaiveChrootStrategy(config.KernelImagePath),
		CgroupVersion:  cgroupVersion(),
		Stdin:          stdin,
		Stdout:         stdout,
		Stderr:         os.Stderr,
	}
	machine, err := sdk.NewMachine(ctx, config, options...)
	check("describing "+id, err)
	return jail{machine, console{keyboard, bufio.NewReader(screen)}, stdin, stdout}
}

func (j jail) start(ctx context.Context) {
	check("starting "+j.Cfg.VMID, j.Start(ctx))
	j.stdin.Close()
	j.stdout.Close()
}

// path says where the host sees a file of the jail.
func (j jail) path(name string) string {
	return filepath.Join(filepath.Dir(j.Cfg.SocketPath), name)
}

// lend puts a file in the jail, under the same name, for the VMM to read and write.
func (j jail) lend(path string) {
	check("giving away "+path, os.Chown(path, *owner, *owner))
	check("linking "+path, os.Link(path, j.path(filepath.Base(path))))
}

func drives(data string) []models.Drive {
	check("giving away "+data, os.Chown(inFolder(data), *owner, *owner))
	root := sdk.NewDrivesBuilder(inFolder("root.ext4")).
		WithRootDrive(inFolder("root.ext4"), sdk.WithReadOnly(true))
	return root.AddDrive(inFolder(data), false, sdk.WithDriveID("data")).Build()
}

func cgroupVersion() string {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return "2"
	}
	return "1"
}
