package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const sshdPath = "/usr/sbin/sshd"

// An SSHServer is OpenSSH's own server on a loopback port. Its sessions have the environment of one Machine.
type SSHServer struct {
	config string

	mu          sync.Mutex
	down        bool
	connections []*os.File
	accepted    int
}

// SSH makes `ssh NAME` on m log in to target, which may be m itself. Any other name fails without touching the network.
// It skips the test where OpenSSH is not installed.
func (m *Machine) SSH(name string, target *Machine) *SSHServer {
	m.t.Helper()
	client, errClient := exec.LookPath("ssh")
	if _, err := os.Stat(sshdPath); errors.Join(err, errClient) != nil {
		m.t.Skip("needs OpenSSH: apt-get install openssh-server openssh-client")
	}
	if os.Getuid() == 0 {
		m.check(os.MkdirAll("/run/sshd", 0o755)) // its service would make this
	}
	folder := filepath.Join(filepath.Dir(m.Dir), "ssh")
	if _, err := os.Stat(folder); err != nil {
		m.installSSH(folder, client)
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	m.check(err)
	key := filepath.Join(folder, "key")
	config := filepath.Join(folder, name+".sshd")
	m.check(errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, "HostKey %s\nAuthorizedKeysFile %[1]s.pub\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv %s\n",
			key, sessionEnvironment(target.Env)), 0o600),
		os.WriteFile(filepath.Join(folder, name+".host"), fmt.Appendf(nil, "Host %s\nHostName 127.0.0.1\nPort %d\nProxyCommand none\n",
			name, listener.Addr().(*net.TCPAddr).Port), 0o600),
	))
	server := &SSHServer{config: config}
	go server.serve(listener, target.Env)
	m.t.Cleanup(func() { _ = listener.Close(); server.SetDown(true) })
	return server
}

// A Host is a machine that another reaches by a name.
type Host struct {
	*Machine
	Name   string
	Server *SSHServer
}

// Hosts makes a machine for each name, with a GPU of this size in MiB, and lets m log in to it.
func (m *Machine) Hosts(gpu int, names ...string) []Host {
	m.t.Helper()
	hosts := make([]Host, len(names))
	for i, name := range names {
		target := New(m.t, gpu)
		hosts[i] = Host{Machine: target, Name: name, Server: m.SSH(name, target)}
	}
	return hosts
}

// installSSH puts an ssh on the PATH that reads the rig's configuration, because the real one ignores $HOME.
func (m *Machine) installSSH(folder, client string) {
	m.t.Helper()
	m.check(os.Mkdir(folder, 0o700))
	m.Exec("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(folder, "key"))
	config := fmt.Sprintf("Include %s/*.host\nHost *\nProxyCommand false\nIdentityFile %[1]s/key\nIdentitiesOnly yes\n"+
		"UserKnownHostsFile %[1]s/known\nStrictHostKeyChecking accept-new\nKexAlgorithms curve25519-sha256\nLogLevel ERROR\n", folder)
	m.check(errors.Join(
		os.WriteFile(filepath.Join(folder, "config"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(folder, "ssh"), fmt.Appendf(nil, "#!/bin/sh\nexec %s -F %s/config \"$@\"\n", client, folder), 0o755),
	))
	var path string
	for _, entry := range m.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	m.Env = append(m.Env, "PATH="+folder+":"+path)
	m.programs["ssh"] = filepath.Join(folder, "ssh") // Command searches the test's own PATH
}

// sessionEnvironment lists the entries last first, because sshd keeps the first of a name.
func sessionEnvironment(env []string) string {
	var quoted string
	for _, entry := range env {
		quoted = `"` + entry + `" ` + quoted
		if strings.HasPrefix(entry, "GPURIG=") {
			quoted = `"COTENANT_TEST_` + entry + `" ` + quoted // for the jobs that bring another machine's
		}
	}
	return quoted
}

// serve gives each connection to an sshd of its own, as inetd would, so the port is ours from the moment it is chosen.
func (s *SSHServer) serve(listener *net.TCPListener, env []string) {
	for {
		connection, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		s.mu.Lock()
		if socket, err := connection.File(); err == nil && s.down {
			_ = socket.Close()
		} else if err == nil {
			sshd := exec.Command(sshdPath, "-i", "-f", s.config)
			sshd.Stdin = socket
			sshd.Stdout = socket
			sshd.Env = env
			if sshd.Start() == nil {
				go func() { _ = sshd.Wait() }()
			}
			s.connections = append(s.connections, socket)
			s.accepted++
		}
		s.mu.Unlock()
		_ = connection.Close()
	}
}

// SetLoginShell gives the commands of later connections to a shell, as sshd does to the one in the user's account.
// It skips the test where that shell is not installed.
func (h Host) SetLoginShell(name string) {
	h.t.Helper()
	shell, err := exec.LookPath(name)
	if err != nil {
		h.t.Skipf("needs %[1]s: apt-get install %[1]s", name)
	}
	settings, err := os.ReadFile(h.Server.config)
	h.check(err)
	h.check(os.WriteFile(h.Server.config, fmt.Appendf(settings, "ForceCommand exec %s -c \"$SSH_ORIGINAL_COMMAND\"\n", shell), 0o600))
}

// SetDown cuts every connection and turns new ones away, or lets them in again.
func (s *SSHServer) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	if down {
		s.cut()
	}
}

// Cut ends every connection, and lets new ones in.
func (s *SSHServer) Cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut()
}

// Accepted counts the connections that have been let in.
func (s *SSHServer) Accepted() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted
}

func (s *SSHServer) cut() {
	for _, socket := range s.connections {
		_ = unix.Shutdown(int(socket.Fd()), unix.SHUT_RDWR) // it may have ended already
		_ = socket.Close()
	}
	s.connections = nil
}
