// Package demo serves the example shop from throwaway PostgreSQL servers.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/server"
)

const (
	database = "shop"
	targets  = 3
)

// Run starts a home and three targets, places the shop on them, writes a tour to out, and serves
// on listen until ctx ends. That is no error, even during start-up. Run leaves nothing behind.
func Run(ctx context.Context, listen string, out io.Writer, log zerolog.Logger) (err error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	fmt.Fprintln(out, "Starting four throwaway PostgreSQL servers and loading the shop...")
	c, err := cluster.Start(ctx, database, targets, fixtures.Options{})
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	return unlessInterrupted(ctx, serve(ctx, c, listener, out, log))
}

func serve(ctx context.Context, c *cluster.Cluster, listener net.Listener, out io.Writer, log zerolog.Logger) error {
	routerURL, err := c.RouterURL(listener.Addr().String())
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	router, err := server.New(ctx, server.Config{Home: c.Home.URL, Log: log})
	if err != nil {
		return err
	}
	group.Go(func() error { return router.Serve(ctx, listener) })
	group.Go(func() error {
		if err := c.LoadShop(ctx, routerURL); err != nil {
			return err
		}
		return printTour(out, c, routerURL)
	})
	return group.Wait()
}

// unlessInterrupted drops an error that only follows from the end of ctx.
func unlessInterrupted(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
