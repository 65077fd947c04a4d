package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/manifest"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// clusterFile is a KKCluster that was read and found sound.
type clusterFile struct {
	Document *manifest.Document
	// Cluster is as it was written, and Spec is resolved.
	Cluster *v1alpha1.KKCluster
	Spec    *v1alpha1.KKClusterSpec
	// Dir is the absolute path of the folder in which the spec's relative paths begin.
	Dir string
	// Others are the objects beside the cluster, such as its Secrets.
	Others []*manifest.Document
}

// readCluster returns the one KKCluster in the files.
func readCluster(files []string) (*clusterFile, error) {
	documents, err := manifest.Read(files)
	if err != nil {
		return nil, err
	}
	var clusters, others []*manifest.Document
	for _, d := range documents {
		if _, ok := d.Object.(*v1alpha1.KKCluster); ok {
			clusters = append(clusters, d)
		} else {
			others = append(others, d)
		}
	}
	if len(clusters) == 0 {
		return nil, fmt.Errorf("there is no KKCluster in %s; `kk init` writes one to start from", strings.Join(files, " or "))
	}
	if len(clusters) > 1 {
		return nil, value.Errorf(clusters[1].Pos, "this is a second KKCluster, after that at %s; this command takes one", clusters[0].Pos)
	}
	file, err := checkCluster(clusters[0])
	if err != nil {
		return nil, err
	}
	file.Others = others
	return file, nil
}

// checkCluster returns all the problems of a document that holds a KKCluster, each with its line.
func checkCluster(d *manifest.Document) (*clusterFile, error) {
	cluster := d.Object.(*v1alpha1.KKCluster)
	if problems := clusterspec.Check(cluster); len(problems) > 0 {
		return nil, d.ExplainFields(problems)
	}
	spec, err := clusterspec.Resolve(&cluster.Spec)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(d.Pos.File))
	return &clusterFile{Document: d, Cluster: cluster, Spec: spec, Dir: dir}, err
}
