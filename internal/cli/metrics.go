package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/metrics"
	"cotenant/internal/job/api"
	"cotenant/monitor"
)

func metricsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metrics",
		Short: "Print Prometheus metrics for the GPUs and the queue, or serve them",
		Long: `Print Prometheus metrics for the GPUs, their processes, the claims and your queue. It starts no daemon.
No port is opened without --serve or --listen, and then only on loopback unless you name another address.`,
		Example: `  cotenant metrics
  cotenant metrics --serve                # http://127.0.0.1:9479/metrics
  cotenant metrics --listen 0.0.0.0:9479  # for a Prometheus on another machine`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	sample := cmd.Flags().Bool("sample", false, "take a moment longer, for the readings that need two samples")
	serve := cmd.Flags().Bool("serve", false, "serve /metrics until interrupted")
	listen := cmd.Flags().String("listen", "127.0.0.1:9479", "serve on this `[ADDRESS:]PORT`; a port alone is on loopback")
	cmd.MarkFlagsMutuallyExclusive("json", "serve")
	cmd.MarkFlagsMutuallyExclusive("json", "listen")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		paths, settings, err := loadSettings()
		if err != nil {
			return err
		}
		if *serve || cmd.Flags().Changed("listen") {
			return serveMetrics(*listen, paths, settings)
		}
		view := admit.NewObserver(paths, settings).Observe(takeSnapshot(*sample))
		if view.Error != "" {
			remark("%s", view.Error) // no failure: the metrics say so, and a collector should get them
		}
		families := gatherMetrics(cmd.Context(), paths, view)
		if *asJSON {
			return printJSON(map[string]any{"metrics": families})
		}
		return metrics.Write(os.Stdout, families)
	}
	return cmd
}

func gatherMetrics(ctx context.Context, paths config.Paths, view machine.View) []metrics.Family {
	queue, err := queueCounts(ctx, paths)
	return metrics.Gather(view, config.Maybe[api.Listing]{Value: queue, Known: err == nil})
}

func listenAddress(typed string) (string, error) {
	host, port, err := net.SplitHostPort(typed)
	if err != nil {
		port = typed
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", usageErrorf("--listen: %q is not a port or an address: write it like 9479 or 127.0.0.1:9479", typed)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func serveMetrics(listen string, paths config.Paths, settings config.Settings) error {
	address, err := listenAddress(listen)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another with --listen", err)
	}
	source := monitor.Open(settings.Monitor.Interval)
	observer := admit.NewObserver(paths, settings)
	defer source.Close()
	var latest atomic.Pointer[machine.View]
	latest.Store(new(observer.Observe(<-source.Snapshots())))
	go func() {
		for snapshot := range source.Snapshots() {
			view := observer.Observe(snapshot)
			latest.Store(&view)
			admit.LetGoOfClosed(source, view)
		}
	}()

	routes := http.NewServeMux()
	routes.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", metrics.ContentType)
		_ = metrics.Write(w, gatherMetrics(r.Context(), paths, *latest.Load())) // the scraper has gone
	})
	remark("serving http://%s/metrics", listener.Addr())
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		remark("anyone who can reach this address sees the names of users and of their programs")
	}
	server := http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	return server.Serve(listener)
}
