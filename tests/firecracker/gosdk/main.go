// Command gosdk drives a VMM and its jailer with Firecracker's Go SDK, as an orchestrator would.
// It prints what it saw as a JSON object, for test_go_sdk.py to judge.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/vsock"
)

const (
	echoPort = 7
	// Only a hang takes this long.
	timeout = time.Minute
)

var (
	folder   = flag.String("folder", "", "holds the programs, the kernel, the disks and the jails")
	id       = flag.String("id", "", "starts the name of each jail")
	owner    = flag.Int("owner", 0, "the user and group of the jailed VMMs")
	bootArgs = flag.String("boot-args", "", "the kernel's command line")
	tap      = flag.String("tap", "", "the guest's tap")
	hostIP   = flag.String("host-ip", "", "the tap's address")
	guestIP  = flag.String("guest-ip", "", "the guest's address, in the same /24")
)

type observations map[string]string

func check(doing string, err error) {
	if err != nil {
		log.Fatalf("%s: %v", doing, err)
	}
}

func inFolder(name string) string {
	return filepath.Join(*folder, name)
}

func boot(ctx context.Context) jail {
	address := net.IPNet{IP: net.ParseIP(*guestIP), Mask: net.CIDRMask(24, 32)}
	j := newJail(ctx, *id+"-booted", sdk.Config{
		KernelArgs: *bootArgs,
		MachineCfg: models.MachineConfiguration{VcpuCount: sdk.Int64(2), MemSizeMib: sdk.Int64(96)},
		Drives:     drives("first"),
		NetworkInterfaces: sdk.NetworkInterfaces{{
			AllowMMDS: true,
			StaticConfiguration: &sdk.StaticNetworkConfiguration{
				HostDevName:     *tap,
				MacAddress:      "06:00:00:00:00:01",
				IPConfiguration: &sdk.IPConfiguration{IPAddr: address, Gateway: net.ParseIP(*hostIP)},
			},
		}},
		VsockDevices: []sdk.VsockDevice{{ID: "vsock", Path: "vsock", CID: 3}},
	})
	j.start(ctx)
	j.awaitPrompt()
	j.run(fmt.Sprint("vsock_peer echo ", echoPort))
	j.run("ip route add 169.254.169.254 dev eth0")
	return j
}

// load brings back in a new jail the snapshot that lies in an old one.
func load(ctx context.Context, old jail) jail {
	// The SDK would look for the snapshot's files outside the jail, and links nothing for a load.
	config := sdk.Config{DisableValidation: true, Drives: drives("second")}
	j := newJail(ctx, *id+"-loaded", config, sdk.WithSnapshot("memory", "state"))
	lendSnapshot := sdk.Handler{Name: "lend", Fn: func(context.Context, *sdk.Machine) error {
		j.lend(old.path("memory"))
		j.lend(old.path("state"))
		return nil
	}}
	j.Handlers.FcInit = j.Handlers.FcInit.
		AppendAfter(sdk.CreateLogFilesHandlerName, sdk.LinkFilesHandler("vmlinux")).
		AppendAfter(sdk.CreateLogFilesHandlerName, lendSnapshot)
	j.start(ctx)
	check("resuming", j.ResumeVM(ctx))
	// Firecracker may repeat the byte that the console was sending at the save.
	j.run(":")
	return j
}

func sendOverTCP(j jail, text string) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(*hostIP)})
	check("listening", err)
	defer listener.Close()
	j.run(fmt.Sprintf("printf %s | nc %s %d &", text, *hostIP, listener.Addr().(*net.TCPAddr).Port))
	stream, err := listener.Accept()
	check("accepting", err)
	defer stream.Close()
	received, err := io.ReadAll(stream)
	check("receiving", err)
	return string(received)
}

func echoOverVsock(ctx context.Context, j jail, text string) string {
	stream, err := vsock.DialContext(ctx, j.path("vsock"), echoPort, vsock.WithDialTimeout(timeout),
		vsock.WithConnectionMsgTimeout(timeout), vsock.WithAckMsgTimeout(timeout))
	check("dialling", err)
	defer stream.Close()
	_, err = fmt.Fprintln(stream, text)
	check("sending", err)
	echo, _, err := bufio.NewReader(stream).ReadLine()
	check("receiving", err)
	return string(echo)
}

func readDrive(j jail) string {
	return j.run("dd if=/dev/vdb bs=512 count=1 iflag=direct status=none | head -n 1")
}

// use sends a word through each of the guest's devices.
func use(ctx context.Context, j jail, word string) observations {
	check("setting metadata", j.SetMetadata(ctx, map[string]string{"word": word}))
	pid, err := j.PID()
	check("asking for the PID", err)
	socket, err := os.Stat(fmt.Sprintf("/proc/%d/root/api", pid))
	check("looking into the VMM's root", err)
	return observations{
		"owner":    fmt.Sprint(socket.Sys().(*syscall.Stat_t).Uid),
		"cpus":     j.run("nproc"),
		"network":  sendOverTCP(j, word),
		"vsock":    echoOverVsock(ctx, j, word),
		"metadata": j.run("wget -q -O - http://169.254.169.254/word"),
		"drive":    readDrive(j),
	}
}

func main() {
	flag.Parse()
	ctx := context.Background()
	seen := map[string]observations{}

	booted := boot(ctx)
	seen["booted"] = use(ctx, booted, "one")

	booted.lend(inFolder("second"))
	check("swapping the drive", booted.UpdateGuestDrive(ctx, "data", "second"))
	seen["swapped"] = observations{"drive": readDrive(booted)}

	booted.run("echo remembered >/tmp/note")
	check("pausing", booted.PauseVM(ctx))
	check("saving", booted.CreateSnapshot(ctx, "memory", "state"))
	check("stopping", booted.StopVMM())
	log.Print("the first VMM ended: ", booted.Wait(ctx))

	loaded := load(ctx, booted)
	seen["loaded"] = use(ctx, loaded, "two")
	seen["loaded"]["note"] = loaded.run("cat /tmp/note")
	check("sending Ctrl-Alt-Del", loaded.Shutdown(ctx))
	check("waiting for the end", loaded.Wait(ctx))

	check("printing", json.NewEncoder(os.Stdout).Encode(seen))
}
